"""Works out what to set aside for one waiting gang: the nodes and quota that will be free soonest, and when.

Who gets a reservation, and who has to respect it, is decided in `session/` and, for Workloads, in `admission/`.
"""
