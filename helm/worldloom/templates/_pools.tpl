{{/* Every Deployment of a stage, as {pools: [...]}: its values over stageDefaults, with its name, stage and weights. */}}
{{- define "worldloom.pools" -}}
{{- $chosen := list }}{{ $used := dict }}
{{- range $name, $pool := .Values.denoiserPools }}
  {{- if $pool }}
    {{- if not (get $.Values.weights $pool.weights) }}
      {{- fail (printf "denoiserPools.%s.weights is %q, which is not one of weights" $name $pool.weights) }}
    {{- end }}
    {{- $_ := set $used $pool.weights true }}
    {{- $chosen = append $chosen (list "denoiser" $name $pool.weights $pool) }}
  {{- end }}
{{- end }}
{{- if not (hasKey $used .Values.defaultWeights) }}
  {{- fail (printf "defaultWeights is %q, which none of denoiserPools serves" .Values.defaultWeights) }}
{{- end }}
{{- range $weights, $_ := $used }}
  {{- $chosen = concat $chosen (list (list "encoder" $weights $weights $.Values.encoder) (list "decoder" $weights $weights $.Values.decoder)) }}
{{- end }}
{{- $pools := list }}
{{- range $chosen }}
  {{- $stage := first . }}
  {{- $pool := mergeOverwrite (deepCopy $.Values.stageDefaults) (deepCopy (last .)) (dict "stage" $stage "weights" (index . 2)) }}
  {{- $_ := set $pool "name" (include "worldloom.partName" (list $ (printf "%s-%s" $stage (index . 1)))) }}
  {{- if and $pool.gpuType (not (hasKey $.Values.gpuTypes $pool.gpuType)) }}
    {{- fail (printf "%s has the gpuType %q, which is not one of gpuTypes" $pool.name $pool.gpuType) }}
  {{- end }}
  {{- if and $pool.gpuType (not $pool.gpus) }}{{ fail (printf "%s has a gpuType, so its gpus must be at least 1" $pool.name) }}{{ end }}
  {{- if not (has (int $pool.gpus) (get (dict "encoder" (list 0 1) "decoder" (list 0 1 2 4 8) "denoiser" (until 9)) $stage)) }}
    {{- fail (printf "%s cannot be split over %d GPUs" $pool.name (int $pool.gpus)) }}
  {{- end }}
  {{- if and $pool.autoscaling.enabled (not $pool.autoscaling.minReplicas) }}
    {{- if eq $stage "encoder" }}{{ fail "encoders cannot scale to zero: routers learn a version's weights from them" }}{{ end }}
    {{- if ne $.Values.autoscaler.kind "keda" }}{{ fail (printf "%s has minReplicas 0, which needs autoscaler.kind keda" $pool.name) }}{{ end }}
  {{- end }}
  {{- $pools = append $pools $pool }}
{{- end }}
{{- toYaml (dict "pools" $pools) }}
{{- end }}

{{/* The name of a weights volume's claim. Takes (list $ weights). */}}
{{- define "worldloom.weightsClaim" -}}
{{- (get (first .).Values.weights (last .)).existingClaim | default (include "worldloom.partName" (list (first .) (printf "weights-%s" (last .)))) -}}
{{- end }}

{{/* The file that says that a pool's engines are built, or nothing if it needs none. Takes (list $ pool). */}}
{{- define "worldloom.enginesMark" -}}
{{- $root := first . }}{{ $pool := last . }}
{{- if and (eq $pool.stage "denoiser") (eq (toString $pool.settings.backend) "tensorrt") }}
  {{- $inputs := list (include "worldloom.image" (list $root "stage")) $pool.gpuType $pool.gpus $pool.settings $pool.calibration }}
  {{- printf "/weights/.engines-%s" (toJson $inputs | sha256sum | trunc 8) }}
{{- end }}
{{- end }}
