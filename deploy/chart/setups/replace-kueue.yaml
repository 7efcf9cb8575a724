# In place of Kueue. Its CRDs and objects stay, and pods keep the scheduler that they name.
controllers: {volcano: false, kueue: true}
crds: {volcano: false, kueue: false}
