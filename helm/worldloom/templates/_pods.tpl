{{/* The settings that every pod has. Takes (list $ uid). */}}
{{- define "worldloom.podBasics" -}}
enableServiceLinks: false  # a Service named worldloom would set WORLDLOOM_PORT
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with (first .).Values.images.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "worldloom.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Flags, as WORLDLOOM_* variables. Kubernetes would expand $(NAME) in a value. */}}
{{- define "worldloom.settings" -}}
{{- range $flag, $value := . }}
{{- $text := kindIs "string" $value | ternary $value (kindIs "slice" $value | ternary (join " " $value) (toJson $value)) }}
- {name: WORLDLOOM_{{ $flag | upper | replace "-" "_" }}, value: {{ $text | replace "$" "$$" | quote }}}
{{- end }}
{{- end }}

{{- define "worldloom.tracing" -}}
{{- with .Values.tracing.endpoint }}
- {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote . }}}
- {name: OTEL_TRACES_SAMPLER, value: parentbased_traceidratio}
- {name: OTEL_TRACES_SAMPLER_ARG, value: {{ quote $.Values.tracing.sampleRatio }}}
{{- end }}
{{- end }}

{{- define "worldloom.stageTlsSettings" -}}
stage-tls-cert: /secrets/stage-tls/tls.crt
stage-tls-key: /secrets/stage-tls/tls.key
stage-tls-ca: /secrets/stage-tls/ca.crt
{{- end }}

{{/* A container's probes. Takes the seconds that a start may take. Liveness depends on no other service. */}}
{{- define "worldloom.probes" -}}
startupProbe:
  httpGet: {path: /readyz, port: admin}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: {{ div (add (int .) 1) 2 }}
readinessProbe:
  httpGet: {path: /readyz, port: admin}
  periodSeconds: 2
  timeoutSeconds: 2
livenessProbe:
  httpGet: {path: /healthz, port: admin}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{/* The nodes that a pool's pods may run on. Takes (list $ pool). */}}
{{- define "worldloom.gpuPlacement" -}}
{{- $pool := last . }}
{{- with $pool.gpuType }}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: nvidia.com/gpu.product, operator: In, values: {{ toJson (get (first $).Values.gpuTypes .) }}}
{{- end }}
{{- $gpuTaint := list (dict "key" "nvidia.com/gpu" "operator" "Exists" "effect" "NoSchedule") }}
tolerations: {{ toJson (concat $pool.tolerations (gt (int $pool.gpus) 0 | ternary $gpuTaint list)) }}
nodeSelector: {{ toJson $pool.nodeSelector }}
{{- end }}

{{/* A container that ends once a Job has left a file on the weights' volume. Takes (list $ file). */}}
{{- define "worldloom.waitFor" -}}
- name: wait-for-{{ contains "engines" (last .) | ternary "engines" "weights" }}
  {{- include "worldloom.image" (list (first .) "router") | nindent 2 }}
  command: [sh, -c, 'until [ -e "$0" ]; do sleep 5; done', {{ last . | quote }}]
  {{- include "worldloom.confined" . | nindent 2 }}
  volumeMounts: [{name: weights, mountPath: /weights, readOnly: true}]
{{- end }}

{{/* A container that leaves that file. Takes (list $ file). */}}
{{- define "worldloom.leaveMark" -}}
- name: done
  {{- include "worldloom.image" (list (first .) "router") | nindent 2 }}
  command: [touch, {{ last . | quote }}]
  {{- include "worldloom.confined" . | nindent 2 }}
  volumeMounts: [{name: weights, mountPath: /weights}]
{{- end }}

{{/* A Job. Takes (dict root name component pod). A Job cannot be changed, so each is named after what it does. */}}
{{- define "worldloom.job" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .name }}-{{ sha256sum .pod | trunc 8 }}
  labels: {{- include "worldloom.labels" (list .root .component) | nindent 4 }}
spec:
  template:
    metadata:
      labels: {{- include "worldloom.selector" (list .root .component) | nindent 8 }}
    spec: {{- .pod | nindent 6 }}
{{- end }}

{{/* Stages take calls only from those who have this. templates/credentials.yaml makes it. */}}
{{- define "worldloom.stageToken" -}}
- name: WORLDLOOM_STAGE_TOKEN
  valueFrom: {secretKeyRef: {name: {{ include "worldloom.partName" (list . "token") }}, key: WORLDLOOM_STAGE_TOKEN}}
{{- end }}
