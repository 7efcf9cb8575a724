# Volcano's APIs, for clusters without Volcano. Do not apply this over Volcano's own CRDs; Pumice works with either.
# Fields that Pumice does not read are kept as they are, so that manifests written for Volcano apply unchanged.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Cluster
  names: {kind: Queue, plural: queues, singular: queue, shortNames: [q]}
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Parent, type: string, jsonPath: .spec.parent}
    - {name: State, type: string, jsonPath: .status.state}
    - {name: Pods, type: string, jsonPath: .status.allocated.pods}
    - {name: CPU, type: string, jsonPath: .status.allocated.cpu}
    - {name: GPU, type: string, jsonPath: '.status.allocated.nvidia\.com/gpu'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: A share of the cluster, which jobs wait in and run under.
        type: object
        properties:
          spec:
            type: object
            default: {}
            x-kubernetes-preserve-unknown-fields: true
            properties:
              parent: {type: string, description: The queue whose share this one divides; root if empty.}
              weight: {type: integer, default: 1, minimum: 1, maximum: 65535, description: Read by proportion.}
              priority: {type: integer, minimum: 0, description: Queues with a higher one are served first.}
              reclaimable: {type: boolean, description: Whether other queues may take back what it borrowed.}
              deserved: &amounts
                type: object
                additionalProperties: {x-kubernetes-int-or-string: true}
              capability: *amounts
              guarantee:
                type: object
                properties:
                  resource: *amounts
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              state: {type: string, enum: [Open, Closing, Closed, Unknown]}
              allocated: *amounts
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, singular: podgroup, shortNames: [pg]}
  versions:
  - name: v1beta1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Status, type: string, jsonPath: .status.phase}
    - {name: Min, type: integer, jsonPath: .spec.minMember}
    - {name: Running, type: integer, jsonPath: .status.running}
    - {name: Queue, type: string, jsonPath: .spec.queue}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: Pods that start together. They name it in the annotation scheduling.k8s.io/group-name.
        type: object
        properties:
          spec:
            type: object
            default: {}
            x-kubernetes-preserve-unknown-fields: true
            properties:
              queue: {type: string, default: default}
              priorityClassName: {type: string}
              minMember: {type: integer, minimum: 0, description: No pod starts until this many can.}
              minTaskMember:
                description: The same for each role, by the pods' volcano.sh/task-spec.
                type: object
                additionalProperties: {type: integer}
              minResources:
                description: The room that it needs to be admitted.
                type: object
                additionalProperties: {x-kubernetes-int-or-string: true}
              networkTopology: &network
                description: The widest HyperNode that the pods may span.
                type: object
                properties:
                  mode: {type: string, enum: [hard, soft], default: hard}
                  highestTierAllowed: {type: integer, minimum: 0}
                  highestTierName: {type: string}
              subGroupPolicy:
                type: array
                items:
                  description: The selected pods that agree on matchLabelKeys form a smaller gang.
                  type: object
                  properties:
                    name: {type: string}
                    labelSelector: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    matchLabelKeys: {type: array, items: {type: string}}
                    subGroupSize: {type: integer, minimum: 1, default: 1}
                    minSubGroups: {type: integer, minimum: 0, default: 0}
                    networkTopology: *network
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobs.batch.volcano.sh
spec:
  group: batch.volcano.sh
  scope: Namespaced
  names: {kind: Job, plural: jobs, singular: job, shortNames: [vcjob, vj]}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Status, type: string, jsonPath: .status.state.phase}
    - {name: Min, type: integer, jsonPath: .status.minAvailable}
    - {name: Running, type: integer, jsonPath: .status.running}
    - {name: Queue, type: string, jsonPath: .spec.queue}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Message, type: string, jsonPath: .status.state.message, priority: 1}
    schema:
      openAPIV3Schema:
        description: A gang of pods in one or more roles, with rules for failure and completion.
        type: object
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              schedulerName: {type: string}
              queue: {type: string, default: default}
              priorityClassName: {type: string}
              minAvailable: {type: integer, minimum: 0, description: No pod starts until this many can.}
              minSuccess: {type: integer, minimum: 1, description: It completes once this many pods succeed.}
              maxRetry: {type: integer, minimum: 0, default: 3, description: It fails at this many restarts.}
              ttlSecondsAfterFinished: {type: integer, minimum: 0}
              plugins:
                description: The arguments of each job plugin, by its name.
                type: object
                additionalProperties: {type: array, items: {type: string}}
              policies: &policies
                type: array
                items:
                  description: What to do on an event or an exit code, at once or if it lasts for timeout.
                  type: object
                  properties:
                    event: {type: string}
                    events: {type: array, items: {type: string}}
                    exitCode: {type: integer}
                    action: {type: string}
                    timeout: {type: string}
              networkTopology: &job-network
                type: object
                properties:
                  mode: {type: string, enum: [hard, soft], default: hard}
                  highestTierAllowed: {type: integer, minimum: 0}
                  highestTierName: {type: string}
              volumes:
                type: array
                items:
                  type: object
                  required: [mountPath]
                  properties:
                    mountPath: {type: string}
                    volumeClaimName: {type: string}
                    volumeClaim: {type: object, x-kubernetes-preserve-unknown-fields: true}
              tasks:
                type: array
                minItems: 1
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name: {type: string}
                    replicas: {type: integer, minimum: 0}
                    minAvailable: {type: integer, minimum: 0}
                    maxRetry: {type: integer, minimum: 0}
                    policies: *policies
                    template: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    dependsOn:
                      type: object
                      properties:
                        name: {type: array, items: {type: string}}
                        iteration: {type: string}
                    partitionPolicy:
                      type: object
                      required: [totalPartitions, partitionSize]
                      properties:
                        totalPartitions: {type: integer, minimum: 1}
                        partitionSize: {type: integer, minimum: 1}
                        minPartitions: {type: integer, minimum: 0, default: 0}
                        networkTopology: *job-network
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cronjobs.batch.volcano.sh
spec:
  group: batch.volcano.sh
  scope: Namespaced
  names: {kind: CronJob, plural: cronjobs, singular: cronjob, shortNames: [cronvcjob, cronvj]}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Schedule, type: string, jsonPath: .spec.schedule}
    - {name: Suspend, type: boolean, jsonPath: .spec.suspend}
    - {name: Last, type: date, jsonPath: .status.lastScheduleTime}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: Makes a Job at each time of a schedule.
        type: object
        properties:
          spec:
            type: object
            required: [schedule, jobTemplate]
            x-kubernetes-preserve-unknown-fields: true
            properties:
              schedule: {type: string, description: In the five fields of cron.}
              timeZone: {type: string, description: Such as Europe/Paris; UTC if empty.}
              suspend: {type: boolean, default: false}
              concurrencyPolicy: {type: string, enum: [Allow, Forbid, Replace], default: Allow}
              startingDeadlineSeconds: {type: integer, minimum: 0, description: How late a Job may still be made.}
              successfulJobsHistoryLimit: {type: integer, minimum: 0, default: 3}
              failedJobsHistoryLimit: {type: integer, minimum: 0, default: 1}
              jobTemplate: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: commands.bus.volcano.sh
spec:
  group: bus.volcano.sh
  scope: Namespaced
  names: {kind: Command, plural: commands, singular: command}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Action, type: string, jsonPath: .action}
    - {name: Target, type: string, jsonPath: .target.name}
    schema:
      openAPIV3Schema:
        description: An action on a Job or a Queue. It is deleted once it has been carried out.
        type: object
        properties:
          action: {type: string}
          reason: {type: string}
          message: {type: string}
          target:
            type: object
            required: [kind, name]
            x-kubernetes-preserve-unknown-fields: true
            properties:
              kind: {type: string}
              name: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hypernodes.topology.volcano.sh
spec:
  group: topology.volcano.sh
  scope: Cluster
  names: {kind: HyperNode, plural: hypernodes, singular: hypernode, shortNames: [hn]}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Tier, type: integer, jsonPath: .spec.tier}
    - {name: Tier name, type: string, jsonPath: .spec.tierName}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: Nodes, or other HyperNodes, that are close to each other in the network.
        type: object
        properties:
          spec:
            type: object
            required: [tier]
            properties:
              tier: {type: integer, minimum: 0, description: The lower the tier the faster the links.}
              tierName: {type: string}
              members:
                type: array
                items:
                  type: object
                  required: [type]
                  properties:
                    type: {type: string, enum: [Node, HyperNode]}
                    selector:
                      type: object
                      minProperties: 1
                      maxProperties: 1
                      properties:
                        exactMatch: {type: object, required: [name], properties: {name: {type: string}}}
                        regexMatch: {type: object, required: [pattern], properties: {pattern: {type: string}}}
                        labelMatch: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: numatopologies.nodeinfo.volcano.sh
spec:
  group: nodeinfo.volcano.sh
  scope: Cluster
  names: {kind: Numatopology, plural: numatopologies, singular: numatopology, shortNames: [numatopo]}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: The NUMA nodes and free CPUs of the node of the same name, as a resource exporter reports them.
        type: object
        properties:
          spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
