{{- /* An upgrade with --reuse-values from a release that had no player has no such values. */}}
{{- if (.Values.player).enabled }}
{{- $player := .Values.player }}{{ $access := .Values.access }}
{{- $name := include "worldloom.partName" (list . "player") }}
{{- $labels := include "worldloom.labels" (list . "player") }}{{ $selector := include "worldloom.selector" (list . "player") }}
{{- $fixed := dict "host" "0.0.0.0" "port" 8642 "admin-port" 9090 "open" false }}
{{- $_ := set $fixed "public-url" (required "set player.url to the address that visitors will open" $player.url) }}
{{- $_ := set $fixed "server" (printf "%s.%s.svc:%v" (include "worldloom.name" .) .Release.Namespace .Values.service.port) }}
{{- if $access.tlsSecret }}{{ $_ := set $fixed "server-ca" "/secrets/tls/ca.crt" }}{{ end }}
{{- if and $access.keysSecret (not $player.keySecret) }}
  {{- fail "set player.keySecret to a Secret whose api-key is from `worldloom keys create`" }}
{{- end }}
{{- $settings := mergeOverwrite (dict "log-format" "json") $player.settings $fixed }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ $player.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {{ toJson $player.podAnnotations }}
    spec:
      {{- include "worldloom.podBasics" (list . 10001) | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 15
      nodeSelector: {{ toJson $player.nodeSelector }}
      tolerations: {{ toJson $player.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      containers:
        - name: player
          {{- include "worldloom.image" (list . "router") | nindent 10 }}
          command: [worldloom, play]
          env:
            {{- include "worldloom.settings" $settings | trim | nindent 12 }}
            {{- with $player.keySecret }}
            - name: WORLDLOOM_API_KEY
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: api-key}}
            {{- end }}
            {{- range $player.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8642}
            - {name: admin, containerPort: 9090}
          {{- include "worldloom.probes" 60 | nindent 10 }}
          lifecycle:
            preStop:
              sleep: {seconds: 3}  # so that its pages, when they reconnect, are not sent back to it
          resources: {{ toJson $player.resources }}
          {{- include "worldloom.confined" . | nindent 10 }}
          {{- with $access.tlsSecret }}
          volumeMounts: [{name: tls, mountPath: /secrets/tls, readOnly: true}]
      volumes:
        - {name: tls, secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
  annotations: {{ toJson $player.service.annotations }}
spec:
  type: {{ $player.service.type }}
  selector: {{- $selector | nindent 4 }}
  ports: [{name: http, port: {{ $player.service.port }}, targetPort: http, appProtocol: kubernetes.io/ws}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- $selector | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
      {{- with $player.from }}
      from: {{ toJson . }}
      {{- end }}
    {{- with .Values.networkPolicy.adminFrom }}
    - ports: [{port: admin}]
      from: {{ toJson . }}
    {{- end }}
---
# Policies add up, so this lets the player in whatever networkPolicy.apiFrom lists.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "worldloom.partName" (list . "player-api") }}
  labels: {{- $labels | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "worldloom.selector" (list . "router") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: api}]
      from:
        - podSelector:
            matchLabels: {{- $selector | nindent 14 }}
{{- end }}
{{- if $player.httpRoute.enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if not $player.httpRoute.parentRefs }}{{ fail "player.httpRoute.parentRefs must name a Gateway" }}{{ end }}
  parentRefs: {{ toJson $player.httpRoute.parentRefs }}
  hostnames: [{{ (urlParse $player.url).hostname | lower | quote }}]
  rules:
    - backendRefs: [{name: {{ $name }}, port: {{ $player.service.port }}}]
      timeouts: {request: 0s}  # a world's WebSocket stays open for as long as it is played
{{- end }}
{{- end }}
