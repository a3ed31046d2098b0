{{- range .Values.coupons }}
---
apiVersion: shop.example.com/v1
kind: Coupon
metadata:
  name: {{ . }}
  {{ include "shop.labels" $ }}
spec: {percent: 10}
{{- end }}
