"""What a Kueue Workload adds to a job."""


class Workload:
    pass
