{{- if .Values.builtInStores.enabled }}
{{- $stores := .Values.builtInStores }}
{{- $secret := include "worldloom.partName" (list . "stores") }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $secret).data | default dict }}
# Like the volumes that it opens, this outlasts `helm uninstall`.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
  labels: {{- include "worldloom.labels" (list . "stores") | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
data:
  {{- range list "PGPASSWORD" "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 32 | b64enc) | quote }}
  {{- end }}
{{- range $store, $port := dict "postgres" 5432 "seaweedfs" 8333 }}
{{- $name := include "worldloom.partName" (list $ $store) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "worldloom.labels" (list $ $store) | nindent 4 }}
spec:
  selector: {{- include "worldloom.selector" (list $ $store) | nindent 4 }}
  ports: [{name: store, port: {{ $port }}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "worldloom.labels" (list $ $store) | nindent 4 }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- include "worldloom.selector" (list $ $store) | nindent 6 }}
  template:
    metadata:
      labels: {{- include "worldloom.selector" (list $ $store) | nindent 8 }}
    spec:
      {{- include "worldloom.podBasics" (list $ 999) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: {{ $store }}
          image: {{ (get $stores $store).image | quote }}
          {{- if eq $store "postgres" }}
          command:
            - sh
            - -ec
            - |
              if [ ! -d /data/postgres ]; then
                rm -rf /data/new
                printenv PGPASSWORD > /tmp/password
                initdb -D /data/new -U worldloom -A scram-sha-256 --pwfile /tmp/password -E UTF8 --no-locale
                echo "host all all all scram-sha-256" >> /data/new/pg_hba.conf
                mv /data/new /data/postgres
              fi
              chmod 700 /data/postgres
              exec postgres -D /data/postgres -h '*' -k /tmp
          readinessProbe:
            exec: {command: [pg_isready, -h, 127.0.0.1, -U, worldloom, -d, postgres]}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: {command: [pg_ctl, stop, -D, /data/postgres, -m, fast]}
          {{- else }}
          # Only S3, which checks keys, listens beyond the pod.
          command: [weed, server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3, -s3.ip.bind=0.0.0.0,
                    -s3.port.iceberg=0, -master.telemetry=false, -master.volumeSizeLimitMB=256, -volume.max=0]
          startupProbe:
            exec:
              command: [sh, -c, "printf 's3.bucket.create -name worlds\\ns3.bucket.list\\n' | weed shell -master=127.0.0.1:9333 | grep -q 'worlds.*size'"]
            periodSeconds: 2
            timeoutSeconds: 20
            failureThreshold: 90
          readinessProbe:
            tcpSocket: {port: 8333}
            periodSeconds: 2
          {{- end }}
          envFrom: [{secretRef: {name: {{ $secret }}}}]
          ports: [{name: store, containerPort: {{ $port }}}]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          {{- include "worldloom.confined" $ | nindent 10 }}
          volumeMounts: [{name: data, mountPath: /data}, {name: scratch, mountPath: /tmp}]
      volumes: [{name: scratch, emptyDir: {}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $stores.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ (get $stores $store).size }}}
{{- end }}
{{- end }}
