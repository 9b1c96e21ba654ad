"""What users ask for."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from tracegrade_collector.analysis.topics.fields import TopicCoverage, Topics
from tracegrade_collector.analysis.topics.report import TopicReport
from tracegrade_collector.web.api.records import FAULTS
from tracegrade_collector.web.api.scope import RecentRuns
from tracegrade_collector.web.app_state import InjectedState

router = APIRouter(tags=["analysis"], responses=FAULTS)


class CaseMessages(BaseModel):
    cases: Annotated[dict[str, list[str]], Field(max_length=10_000, description="By id, what each case's user says")]


@router.get("/api/topics")
def topics(state: InjectedState, where: RecentRuns) -> Topics:
    """Tasks grouped by what the user asked for, the largest topic first. 424 if the extra or its model is missing."""
    return TopicReport(state.database, where, state.topics).topics()


@router.post("/api/topics/coverage")
def topic_coverage(state: InjectedState, where: RecentRuns, suite: CaseMessages) -> TopicCoverage:
    """The topics, each with the cases that resemble it. It changes nothing, and takes the read token."""
    return TopicReport(state.database, where, state.topics).coverage(suite.cases)
