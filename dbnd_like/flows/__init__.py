"""Pipelines written in YAML."""

from dbnd_like.flows.flow import Flow, load_flow

__all__ = ["Flow", "load_flow"]
