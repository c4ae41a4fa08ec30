{{- define "lymphlens.name" -}}
{{ ternary .Release.Name (printf "%s-lymphlens" .Release.Name) (contains "lymphlens" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "lymphlens.selector" -}}
app.kubernetes.io/name: lymphlens
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "lymphlens.labels" -}}
{{ include "lymphlens.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The site's settings, under those that the chart's own values decide. */}}
{{- define "lymphlens.settings" -}}
{{- $web := dict "url" .Values.url }}
{{- if .Values.ingress.enabled }}
{{- $_ := set $web "proxies" .Values.ingress.proxies }}
{{- else }}
{{- $_ := merge $web (dict "certificate" "/etc/lymphlens/tls/tls.crt" "key" "/etc/lymphlens/tls/tls.key") }}
{{- end }}
{{- $own := dict "host" "0.0.0.0" "log_format" "json" "analyse" (not .Values.workers.replicas) "web" $web }}
{{- if .Values.dicom.enabled }}
{{- $_ := set $own "dicom" (dict "host" "0.0.0.0" "senders" .Values.dicom.senders) }}
{{- end }}
{{- mergeOverwrite (deepCopy .Values.settings) $own | toToml }}
{{- end }}

{{/* What every pod has: the restricted profile, and no way to the cluster's API. */}}
{{- define "lymphlens.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false # They would set LYMPHLENS_PORT to an address.
terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{/* Takes the root and the values of a role. It ends inside `env`. */}}
{{- define "lymphlens.container" -}}
{{- $values := .root.Values }}
{{- $cpu := $values.image.cpuTag | default (printf "%s-cpu" .root.Chart.AppVersion) }}
{{- $cuda := $values.image.cudaTag | default (printf "%s-cuda" .root.Chart.AppVersion) }}
{{- $gpu := ternary (dict "limits" (dict "nvidia.com/gpu" 1)) dict .role.gpu -}}
image: {{ printf "%s:%s" $values.image.repository (ternary $cuda $cpu .role.gpu) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
resources: {{ merge $gpu .role.resources | toJson }}
env:
  - { name: LYMPHLENS_THREADS, value: {{ .role.threads | quote }} }
  {{- with $values.database.secretName }}
  - name: LYMPHLENS_DATABASE
    valueFrom:
      secretKeyRef: { name: {{ . | quote }}, key: url }
  {{- end }}
{{- end }}

{{- define "lymphlens.mounts" -}}
- { name: data, mountPath: /data }
- { name: tmp, mountPath: /tmp }
- { name: settings, mountPath: /etc/lymphlens/settings, readOnly: true }
{{- if .Values.storage.inboxClaim }}
- { name: inbox, mountPath: /data/inbox, readOnly: true }
{{- end }}
{{- if .Values.secrets.files }}
- { name: files, mountPath: /etc/lymphlens/files, readOnly: true }
{{- end }}
{{- if not .Values.ingress.enabled }}
- { name: tls, mountPath: /etc/lymphlens/tls, readOnly: true }
{{- end }}
{{- end }}

{{- define "lymphlens.volumes" -}}
- name: data
  persistentVolumeClaim: { claimName: {{ .Values.storage.existingClaim | default (include "lymphlens.name" .) | quote }} }
- name: tmp
  emptyDir: { sizeLimit: 256Mi }
- name: settings
  configMap: { name: {{ include "lymphlens.name" . }} }
{{- with .Values.storage.inboxClaim }}
- name: inbox
  persistentVolumeClaim: { claimName: {{ . | quote }}, readOnly: true }
{{- end }}
{{- with .Values.secrets.files }}
- name: files
  secret: { secretName: {{ . | quote }}, defaultMode: 0440 }
{{- end }}
{{- if not .Values.ingress.enabled }}
- name: tls
  secret: { secretName: {{ .Values.tls.secretName | quote }}, defaultMode: 0440 }
{{- end }}
{{- end }}
