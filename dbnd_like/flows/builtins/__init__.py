"""The functions that a flow calls as `typhoon.<module>.<function>`."""
