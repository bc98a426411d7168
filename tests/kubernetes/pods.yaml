# pods.sh puts a handler's name in the place of HANDLER.
apiVersion: v1
kind: Pod
metadata: {name: pair}
spec:
  runtimeClassName: HANDLER
  nodeName: node
  dnsPolicy: Default
  volumes: [{name: shared, emptyDir: {}}]
  containers:
    - name: server
      image: localhost/test:1
      imagePullPolicy: Never
      command:
        - sh
        - -ec
        - |
          trap 'exit 0' TERM
          echo from-the-server >/shared/index.html
          httpd -f -p 8080 -h /shared &
          httpd -f -p 127.0.0.1:8081 -h /shared &
          echo serving
          wait
      volumeMounts: [{name: shared, mountPath: /shared}]
      readinessProbe:
        httpGet: {port: 8080, path: /index.html}
        periodSeconds: 1
        timeoutSeconds: 10
    - name: client
      image: localhost/test:1
      imagePullPolicy: Never
      command:
        - sh
        - -ec
        - |
          trap 'exit 0' TERM
          until wget -q -O - http://127.0.0.1:8081/ 2>/dev/null; do sleep 0.2; done
          touch /tmp/ready
          sleep 100000 &
          wait
      volumeMounts: [{name: shared, mountPath: /shared}]
      readinessProbe:
        exec: {command: [test, -e, /tmp/ready]}
        periodSeconds: 1
        timeoutSeconds: 10
      resources: {limits: {memory: 128Mi, cpu: 500m}}
      securityContext:
        runAsUser: 1000
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Pod
metadata:
  name: policed
  annotations: {io.picket.policy: one-port}
spec:
  runtimeClassName: HANDLER
  nodeName: node
  dnsPolicy: Default
  containers:
    - name: server
      image: localhost/test:1
      imagePullPolicy: Never
      command: [sh, -c, "trap 'exit 0' TERM; echo up >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait"]
      readinessProbe:
        httpGet: {port: 8080}
        periodSeconds: 1
        timeoutSeconds: 10
---
apiVersion: v1
kind: Pod
metadata: {name: greedy}
spec:
  runtimeClassName: HANDLER
  nodeName: node
  dnsPolicy: Default
  restartPolicy: Never
  containers:
    - name: main
      image: localhost/test:1
      imagePullPolicy: Never
      command: [dd, if=/dev/zero, of=/dev/null, bs=256M, count=1]
      resources: {limits: {memory: 64Mi}}
---
# Has no RuntimeClass: `picket install` must leave containerd's default runtime working.
apiVersion: v1
kind: Pod
metadata: {name: plain}
spec:
  nodeName: node
  dnsPolicy: Default
  restartPolicy: Never
  containers:
    - name: main
      image: localhost/test:1
      imagePullPolicy: Never
      command: [cat, /proc/self/maps]
