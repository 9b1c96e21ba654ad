"""python traffic.py TENANT USER SESSION MESSAGE...: one run for each message. An empty SESSION means none."""

import sys

from agent import agent

import tracegrade

tenant, user, session, *messages = sys.argv[1:]
tracegrade.init("library")
with tracegrade.context(session=session or None, user=user, tenant=tenant, branch="Málaga"):
    for message in messages:
        agent(message)
assert tracegrade.flush()
