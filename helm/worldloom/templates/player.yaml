{{- /* An upgrade with --reuse-values from a release that had no player has no such values. */}}
{{- if (.Values.player).enabled }}
{{- $url := required "set player.url to the address that visitors will open" .Values.player.url }}
{{- if and .Values.access.keysSecret (not .Values.player.keySecret) }}
  {{- fail "set player.keySecret to a Secret whose api-key is from `worldloom keys create`" }}
{{- end }}
{{- include "worldloom.gatewayParts" (list . "player" (dict "public-url" $url) (lower (urlParse $url).hostname)) }}
{{- end }}
