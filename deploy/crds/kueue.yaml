# Kueue's kinds, for a cluster that has never had Kueue. Keep Kueue's own CRDs if they are installed.
#
# There is no conversion webhook, so an object is stored as it was written. Both versions of a kind therefore share
# one schema, which knows the spellings of both: anything else would prune a field, or default it in one version only.
# Pumice checks what a schema cannot, and reports it in the object's conditions.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterqueues.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names: {kind: ClusterQueue, plural: clusterqueues, singular: clusterqueue, shortNames: [cq]}
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns: &columns
    - {name: Cohort, type: string, jsonPath: ".spec['cohortName','cohort']"}
    - {name: Strategy, type: string, jsonPath: .spec.queueingStrategy, priority: 1}
    - {name: Pending Workloads, type: integer, jsonPath: .status.pendingWorkloads}
    - {name: Admitted Workloads, type: integer, jsonPath: .status.admittedWorkloads, priority: 1}
    schema: &schema
      openAPIV3Schema:
        description: A quota, and the rules for lending, borrowing and taking it back.
        type: object
        properties:
          spec:
            type: object
            properties:
              cohortName: {type: string, description: The cohort that it shares quota with.}
              cohort: {type: string, description: The v1beta1 spelling of cohortName.}
              resourceGroups:
                type: array
                items:
                  type: object
                  required: [coveredResources, flavors]
                  properties:
                    coveredResources: &strings {type: array, items: {type: string}}
                    flavors:
                      type: array
                      items:
                        type: object
                        required: [name, resources]
                        properties:
                          name: {type: string}
                          resources:
                            type: array
                            items:
                              type: object
                              required: [name, nominalQuota]
                              properties:
                                name: {type: string}
                                nominalQuota: &quantity {x-kubernetes-int-or-string: true}
                                borrowingLimit: *quantity
                                lendingLimit: *quantity
              queueingStrategy: {type: string, enum: [BestEffortFIFO, StrictFIFO], default: BestEffortFIFO}
              stopPolicy: {type: string, enum: [None, Hold, HoldAndDrain], default: None}
              namespaceSelector:
                description: The namespaces that may use it. Absent matches none, and {} matches all.
                type: object
                x-kubernetes-map-type: atomic
                properties:
                  matchLabels: {type: object, additionalProperties: {type: string}}
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      required: [key, operator]
                      properties: {key: {type: string}, operator: {type: string}, values: *strings}
              preemption:
                type: object
                default: {}
                properties:
                  withinClusterQueue:
                    {type: string, enum: [Never, LowerPriority, LowerOrNewerEqualPriority], default: Never}
                  reclaimWithinCohort: {type: string, enum: [Never, LowerPriority, Any], default: Never}
                  borrowWithinCohort:
                    type: object
                    default: {}
                    properties:
                      policy: {type: string, enum: [Never, LowerPriority], default: Never}
                      maxPriorityThreshold: {type: integer, format: int32}
              flavorFungibility:
                type: object
                default: {}
                properties:
                  whenCanBorrow: {type: string, enum: [MayStopSearch, TryNextFlavor, Borrow], default: MayStopSearch}
                  whenCanPreempt: {type: string, enum: [MayStopSearch, TryNextFlavor, Preempt], default: TryNextFlavor}
                  preference: {type: string, enum: [BorrowingOverPreemption, PreemptionOverBorrowing]}
              fairSharing: {type: object, properties: {weight: {x-kubernetes-int-or-string: true, default: 1}}}
              admissionChecks: *strings
              admissionChecksStrategy:
                type: object
                properties:
                  admissionChecks:
                    type: array
                    items: {type: object, required: [name], properties: {name: {type: string}, onFlavors: *strings}}
              admissionScope: {type: object, properties: {admissionMode: {type: string}}}
              concurrentAdmissionPolicy: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              pendingWorkloads: {type: integer}
              admittedWorkloads: {type: integer}
  - name: v1beta1
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns: *columns
    schema: *schema
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cohorts.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names: {kind: Cohort, plural: cohorts, singular: cohort, shortNames: [co]}
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources: {status: {}}
    schema: &schema
      openAPIV3Schema:
        description: ClusterQueues and Cohorts that share quota. Its own quota is added to theirs.
        type: object
        properties:
          spec:
            type: object
            properties:
              parentName: {type: string}
              fairSharing: {type: object, properties: {weight: {x-kubernetes-int-or-string: true, default: 1}}}
              resourceGroups:
                type: array
                items:
                  type: object
                  required: [coveredResources, flavors]
                  properties:
                    coveredResources: {type: array, items: {type: string}}
                    flavors:
                      type: array
                      items:
                        type: object
                        required: [name, resources]
                        properties:
                          name: {type: string}
                          resources:
                            type: array
                            items:
                              type: object
                              required: [name, nominalQuota]
                              properties:
                                name: {type: string}
                                nominalQuota: &quantity {x-kubernetes-int-or-string: true}
                                borrowingLimit: *quantity
                                lendingLimit: *quantity
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - {name: v1beta1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localqueues.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Namespaced
  names: {kind: LocalQueue, plural: localqueues, singular: localqueue, shortNames: [queue, queues, lq]}
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns: &columns
    - {name: ClusterQueue, type: string, jsonPath: .spec.clusterQueue}
    - {name: Pending Workloads, type: integer, jsonPath: .status.pendingWorkloads}
    - {name: Admitted Workloads, type: integer, jsonPath: .status.admittedWorkloads}
    schema: &schema
      openAPIV3Schema:
        description: A namespace's way into a ClusterQueue.
        type: object
        properties:
          spec:
            type: object
            properties:
              clusterQueue:
                type: string
                x-kubernetes-validations: [{rule: self == oldSelf, message: make a new LocalQueue instead}]
              stopPolicy: {type: string, enum: [None, Hold, HoldAndDrain], default: None}
              fairSharing: {type: object, properties: {weight: {x-kubernetes-int-or-string: true, default: 1}}}
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              pendingWorkloads: {type: integer}
              admittedWorkloads: {type: integer}
  - name: v1beta1
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns: *columns
    schema: *schema
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloads.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Namespaced
  names: {kind: Workload, plural: workloads, singular: workload, shortNames: [wl, kwl, kueueworkload, kueueworkloads]}
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources: {status: {}}
    selectableFields: &selectable [{jsonPath: .status.admission.clusterQueue}]
    additionalPrinterColumns: &columns
    - {name: Queue, type: string, jsonPath: .spec.queueName}
    - {name: Reserved in, type: string, jsonPath: .status.admission.clusterQueue}
    - {name: Admitted, type: string, jsonPath: ".status.conditions[?(@.type=='Admitted')].status"}
    - {name: Finished, type: string, jsonPath: ".status.conditions[?(@.type=='Finished')].status"}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: &schema
      openAPIV3Schema:
        description: A request for quota for some sets of pods.
        type: object
        properties:
          spec:
            type: object
            properties:
              queueName: {type: string}
              active: {type: boolean, default: true}
              maximumExecutionTimeSeconds: {type: integer, format: int32, minimum: 1}
              priority: {type: integer, format: int32}
              priorityClassRef:
                type: object
                required: [group, kind, name]
                properties: {group: {type: string}, kind: {type: string}, name: {type: string}}
              priorityClassName: {type: string, description: The v1beta1 spelling of priorityClassRef.name.}
              priorityClassSource: {type: string, description: The v1beta1 spelling of its group and kind.}
              preemptionGates: {type: array, items: &anything {type: object, x-kubernetes-preserve-unknown-fields: true}}
              podSets:
                type: array
                minItems: 1
                maxItems: 18
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [template]
                  properties:
                    name: {type: string, default: main}
                    count: {type: integer, format: int32, minimum: 0, default: 1}
                    minCount: {type: integer, format: int32, minimum: 1}
                    template: *anything
                    topologyRequest: *anything
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              admission:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties: {clusterQueue: {type: string}}
              # Keyed lists, so that a check's controller can apply its own entry and leave the others alone.
              conditions:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  required: [type, status]
                  properties: {type: {type: string}, status: {type: string}}
              admissionChecks:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  required: [name, state]
                  properties: {name: {type: string}, state: {type: string, enum: [Pending, Ready, Retry, Rejected]}}
  - name: v1beta1
    served: true
    storage: false
    subresources: {status: {}}
    selectableFields: *selectable
    additionalPrinterColumns: *columns
    schema: *schema
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourceflavors.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names: {kind: ResourceFlavor, plural: resourceflavors, singular: resourceflavor, shortNames: [flavor, flavors, rf]}
  versions:
  - name: v1beta2
    served: true
    storage: true
    schema: &schema
      openAPIV3Schema:
        description: A kind of node that quota is counted for.
        type: object
        properties:
          spec:
            type: object
            properties:
              nodeLabels: {type: object, additionalProperties: {type: string}, x-kubernetes-map-type: atomic}
              topologyName: {type: string}
              nodeTaints:
                type: array
                items:
                  type: object
                  required: [key, effect]
                  properties:
                    key: {type: string}
                    value: {type: string}
                    effect: {type: string, enum: [NoSchedule, PreferNoSchedule, NoExecute]}
                    timeAdded: {type: string, format: date-time}
              tolerations:
                type: array
                items:
                  type: object
                  properties:
                    key: {type: string}
                    operator: {type: string}
                    value: {type: string}
                    effect: {type: string}
                    tolerationSeconds: {type: integer, format: int64}
  - {name: v1beta1, served: true, storage: false, schema: *schema}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadpriorityclasses.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    {kind: WorkloadPriorityClass, plural: workloadpriorityclasses, singular: workloadpriorityclass, shortNames: [wpc]}
  versions:
  - name: v1beta2
    served: true
    storage: true
    additionalPrinterColumns: &columns [{name: Value, type: integer, jsonPath: .value}]
    schema: &schema
      openAPIV3Schema:
        description: A priority for quota that does not reach the pods.
        type: object
        required: [value]
        properties: {value: {type: integer, format: int32}, description: {type: string}}
  - {name: v1beta1, served: true, storage: false, additionalPrinterColumns: *columns, schema: *schema}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: admissionchecks.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names: {kind: AdmissionCheck, plural: admissionchecks, singular: admissioncheck, shortNames: [ac]}
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources: {status: {}}
    schema: &schema
      openAPIV3Schema:
        description: A check by another controller that a Workload must pass before it starts.
        type: object
        properties:
          spec:
            type: object
            required: [controllerName]
            properties:
              controllerName: {type: string}
              retryDelayMinutes: {type: integer}
              parameters:
                type: object
                required: [apiGroup, kind, name]
                properties: {apiGroup: {type: string}, kind: {type: string}, name: {type: string}}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - {name: v1beta1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequestconfigs.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ProvisioningRequestConfig
    plural: provisioningrequestconfigs
    singular: provisioningrequestconfig
    shortNames: [prc]
  versions:
  - name: v1beta2
    served: true
    storage: true
    schema: &schema
      openAPIV3Schema:
        description: How an AdmissionCheck asks an autoscaler for a Workload's nodes.
        type: object
        properties:
          spec:
            type: object
            required: [provisioningClassName]
            properties:
              provisioningClassName: {type: string, minLength: 1, maxLength: 253}
              parameters: {type: object, maxProperties: 100, additionalProperties: {type: string, maxLength: 255}}
              managedResources: {type: array, items: {type: string}}
              podSetMergePolicy: {type: string, enum: [IdenticalPodTemplates, IdenticalWorkloadSchedulingRequirements]}
              retryStrategy:
                type: object
                properties:
                  backoffLimitCount: {type: integer, format: int32, minimum: 0}
                  backoffBaseSeconds: {type: integer, format: int32, minimum: 0}
                  backoffMaxSeconds: {type: integer, format: int32, minimum: 0}
              podSetUpdates:
                type: object
                properties:
                  nodeSelector:
                    type: array
                    items:
                      type: object
                      required: [key, valueFromProvisioningClassDetail]
                      properties: {key: {type: string}, valueFromProvisioningClassDetail: {type: string}}
  - {name: v1beta1, served: true, storage: false, schema: *schema}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: topologies.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names: {kind: Topology, plural: topologies, singular: topology, shortNames: [topo]}
  versions:
  - name: v1beta2
    served: true
    storage: true
    schema: &schema
      openAPIV3Schema:
        description: The node labels that nest nodes in racks and blocks, widest first.
        type: object
        properties:
          spec:
            type: object
            required: [levels]
            properties:
              levels: {type: array, items: {type: object, required: [nodeLabel], properties: {nodeLabel: {type: string}}}}
  - {name: v1beta1, served: true, storage: false, schema: *schema}
