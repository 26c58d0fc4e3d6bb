import math

from providers.base import Job


def job(query, *texts, deadline=math.inf, **rest):
    return Job(query, [(("text", text),) for text in texts], deadline, **rest)
