"""Findings, spend, comparisons and coverage."""

from fastapi import APIRouter

router = APIRouter(tags=["analysis"])
