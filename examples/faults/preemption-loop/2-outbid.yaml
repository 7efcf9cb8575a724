# finetune has to borrow too, and outranks sweep. sweep is older and would fit again in what it frees, so Kueue
# admits and evicts it over and over. Here that quota is held for finetune, and sweep is evicted once.
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  namespace: default
  labels: {kueue.x-k8s.io/queue-name: language, kueue.x-k8s.io/priority-class: deadline}
spec:
  suspend: true
  parallelism: 3
  template:
    spec:
      schedulerName: pumice
      restartPolicy: Never
      containers:
      - name: main
        image: pause
        resources:
          limits: {nvidia.com/gpu: "2"}
