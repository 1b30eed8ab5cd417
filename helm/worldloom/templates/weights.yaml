{{- /* What the pods that write to a weights volume share. Takes (list $ weights). */}}
{{- define "worldloom.jobBasics" -}}
{{ include "worldloom.podBasics" (list (first .) 10001) }}
automountServiceAccountToken: false
restartPolicy: OnFailure
volumes:
  - {name: scratch, emptyDir: {}}
  - {name: weights, persistentVolumeClaim: {claimName: {{ include "worldloom.weightsClaim" . | quote }}}}
{{- end }}

{{- /* The pod that downloads weights. Takes (list $ weights). With each new image it runs again, and finds them there. */}}
{{- define "worldloom.downloadPod" -}}
{{- $root := first . }}{{ $weights := get $root.Values.weights (last .) -}}
{{ include "worldloom.jobBasics" . }}
initContainers:
  {{- range $index, $download := $weights.downloads }}
  - name: download-{{ $index }}
    {{- include "worldloom.image" (list $root "stage") | nindent 4 }}
    {{- $command := list "worldloom" "fetch" .repository "--revision" (.revision | default "main") "--weights-dir=/weights" }}
    command: {{ toJson (concat $command (empty .exclude | ternary list (list "--exclude" .exclude))) }}
    {{- with $weights.secret }}
    envFrom: [{secretRef: {name: {{ quote . }}}}]
    {{- end }}
    resources:
      requests: {cpu: 500m, memory: 2Gi}
    {{- include "worldloom.confined" . | nindent 4 }}
    volumeMounts: [{name: scratch, mountPath: /tmp}, {name: weights, mountPath: /weights}]
  {{- end }}
containers: {{- include "worldloom.leaveMark" (list $root "/weights/.downloaded") | nindent 2 }}
{{- end }}

{{- /* The pod that downloads the story models. Takes (list $ a pool that runs encoders).
Encoders do not wait for it: each ability appears once its model is there. */}}
{{- define "worldloom.fetchPod" -}}
{{- $root := first . }}{{ $pool := last . }}
{{- $chosen := pick $pool.podSettings "speech-model" "vision-model" "director-model" "director-url" "judge-model" "recall-model" "voice" -}}
{{ include "worldloom.jobBasics" (list $root $pool.weights) }}
containers:
  - name: fetch
    {{- include "worldloom.image" (list $root "stage") | nindent 4 }}
    command: [worldloom, fetch]
    env: {{- include "worldloom.settings" (set $chosen "models-dir" "/weights/stories") | trim | nindent 6 }}
    {{- with (get $root.Values.weights $pool.weights).secret }}
    envFrom: [{secretRef: {name: {{ quote . }}}}]
    {{- end }}
    resources:
      requests: {cpu: 200m, memory: 512Mi}
    {{- include "worldloom.confined" . | nindent 4 }}
    volumeMounts: [{name: scratch, mountPath: /tmp}, {name: weights, mountPath: /weights}]
{{- end }}

{{- define "worldloom.compilePod" -}}
{{- $root := first . }}{{ $pool := last . }}
{{- $fixed := include "worldloom.weightsSettings" (get $root.Values.weights $pool.weights) | fromYaml }}
{{- $_ := merge $fixed (dict "device" "cuda" "gpus" $pool.gpus) }}
{{- if hasPrefix "fp8" (toString $pool.settings.precision) }}
  {{- $_ := set $fixed "calibration" (printf "/weights/%s" (required (printf "%s needs a calibration, for TensorRT in FP8" $pool.name) $pool.calibration)) }}
{{- end -}}
{{ include "worldloom.jobBasics" (list $root $pool.weights) }}
{{ include "worldloom.gpuPlacement" . | trim }}
initContainers:
  {{- if (get $root.Values.weights $pool.weights).downloads }}
  {{- include "worldloom.waitFor" (list $root "/weights/.downloaded") | nindent 2 }}
  {{- end }}
  - name: compile
    {{- include "worldloom.image" (list $root "stage") | nindent 4 }}
    command: [worldloom, compile]
    env: {{- include "worldloom.settings" (mergeOverwrite dict $pool.settings $fixed) | trim | nindent 6 }}
    resources:
      requests: {cpu: "4", memory: 96Gi}  # both experts
      limits: {nvidia.com/gpu: 1}
    {{- include "worldloom.confined" . | nindent 4 }}
    volumeMounts: [{name: scratch, mountPath: /tmp}, {name: weights, mountPath: /weights}]
containers: {{- include "worldloom.leaveMark" (list $root (include "worldloom.enginesMark" .)) | nindent 2 }}
{{- end }}

{{- $encoders := dict }}
{{- range $pool := (include "worldloom.pools" . | fromYaml).pools }}
{{- $weights := get $.Values.weights $pool.weights }}
{{- if include "worldloom.enginesMark" (list $ $pool) }}
{{- if or $weights.builtIn (not $pool.gpus) }}{{ fail (printf "%s uses TensorRT, which needs GPUs and weights on a volume" $pool.name) }}{{ end }}
{{- include "worldloom.job" (dict "root" $ "component" "weights" "name" $pool.name "pod" (include "worldloom.compilePod" (list $ $pool))) }}
{{- end }}
{{- range prepend $pool.colocated $pool }}
{{- if eq .stage "encoder" }}{{ $_ := set $encoders $pool.weights $pool }}{{ end }}
{{- end }}
{{- end }}

{{- /* One pool that runs encoders stands for each version. */}}
{{- range $pool := $encoders }}
{{- $weights := get $.Values.weights $pool.weights }}
{{- if or ($.Values.stories).enabled (not $weights.builtIn) }}
{{- $name := include "worldloom.partName" (list $ (printf "weights-%s" $pool.weights)) }}
{{- if ($.Values.stories).enabled }}
{{- include "worldloom.job" (dict "root" $ "component" "weights" "name" (include "worldloom.partName" (list $ (printf "encoder-%s" $pool.weights))) "pod" (include "worldloom.fetchPod" (list $ $pool))) }}
{{- end }}
{{- if $weights.downloads }}
{{- include "worldloom.job" (dict "root" $ "component" "weights" "name" $name "pod" (include "worldloom.downloadPod" (list $ $pool.weights))) }}
{{- else if not (or $weights.existingClaim $weights.builtIn) }}
{{- fail (printf "weights.%s needs downloads, an existingClaim or builtIn" $pool.weights) }}
{{- end }}
{{- if not $weights.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  labels: {{- include "worldloom.labels" (list $ "weights") | nindent 4 }}
  # Stored worlds need exactly these files, which the hub may no longer have. An install under the same name adopts it.
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [{{ $weights.accessMode | default "ReadWriteMany" }}]
  {{- with $weights.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $weights.size | default (empty $weights.builtIn | ternary "100Gi" "10Gi") }}}
{{- end }}
{{- end }}
{{- end }}
