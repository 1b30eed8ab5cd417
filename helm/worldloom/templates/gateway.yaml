{{- if (.Values.gateway).enabled }}
{{- $gateway := .Values.gateway }}{{ $name := include "worldloom.partName" (list . "gateway") }}
{{- if not $gateway.allowedOrigins }}
  {{- fail "set gateway.allowedOrigins to the origins of your pages, such as https://game.example.com" }}
{{- end }}
{{- if and (or $gateway.httpRoute.enabled $gateway.ingress.enabled) (not $gateway.host) }}
  {{- fail "set gateway.host to the name at which pages will reach it" }}
{{- end }}
{{- $flags := dict "page" false "allow-origin" $gateway.allowedOrigins }}
{{- include "worldloom.gatewayParts" (list . "gateway" $flags $gateway.host) }}
{{- if $gateway.ingress.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "worldloom.labels" (list . "gateway") | nindent 4 }}
  annotations: {{ toJson $gateway.ingress.annotations }}
spec:
  {{- with $gateway.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $gateway.ingress.tlsSecret }}
  tls: [{hosts: [{{ quote $gateway.host }}], secretName: {{ quote . }}}]
  {{- end }}
  rules:
    - host: {{ quote $gateway.host }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $name }}, port: {name: http}}}}
{{- end }}
{{- end }}
