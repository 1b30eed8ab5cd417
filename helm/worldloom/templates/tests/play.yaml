apiVersion: v1
kind: Pod
metadata:
  name: {{ include "worldloom.partName" (list . "test") }}
  labels: {{- include "worldloom.labels" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "worldloom.podBasics" (list . 10001) | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    # Plays worlds in both modes, decodes their video, and deletes them.
    - name: play
      {{- include "worldloom.image" (list . "router") | nindent 6 }}
      command: [worldloom, bench, --chunks=2, --sessions=2, --trials=1, --play-seconds=4]
      env:
        - name: WORLDLOOM_SERVER
          value: {{ include "worldloom.name" . }}.{{ .Release.Namespace }}.svc:{{ .Values.service.port }}
        {{- with .Values.access.keysSecret }}
        - name: WORLDLOOM_API_KEY
          valueFrom: {secretKeyRef: {name: {{ quote . }}, key: test-key}}
        {{- end }}
        {{- if .Values.access.tlsSecret }}
        - {name: WORLDLOOM_SERVER_CA, value: /secrets/tls/ca.crt}
        {{- end }}
      resources:
        requests: {cpu: 100m, memory: 256Mi}
      {{- include "worldloom.confined" . | nindent 6 }}
      {{- with .Values.access.tlsSecret }}
      volumeMounts: [{name: tls, mountPath: /secrets/tls, readOnly: true}]
  volumes:
    - {name: tls, secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
      {{- end }}
