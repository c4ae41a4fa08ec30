{{- $web := dict "type" .Values.web.serviceType "port" (ternary 80 443 .Values.ingress.enabled) }}
{{- $services := dict "web" $web "metrics" (dict "type" "ClusterIP" "port" 9464) }}
{{- if .Values.dicom.enabled }}
{{- $_ := set $services "dicom" (dict "type" .Values.dicom.serviceType "port" .Values.dicom.port) }}
{{- end }}
{{- range $name, $service := $services }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "lymphlens.name" $ }}-{{ $name }}
  labels:
    {{- include "lymphlens.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $name }}
spec:
  type: {{ $service.type }}
  {{- if ne $service.type "ClusterIP" }}
  externalTrafficPolicy: Local # The list of senders and the throttle need the caller's own address.
  {{- end }}
  {{- if ne $name "web" }}
  publishNotReadyAddresses: true # Slides are received, and metrics served, without the database.
  {{- end }}
  selector:
    {{- include "lymphlens.selector" $ | nindent 4 }}
    app.kubernetes.io/component: service
  ports:
    - { name: {{ $name }}, port: {{ $service.port }}, targetPort: {{ $name }} }
{{- end }}
