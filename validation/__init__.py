"""Long calibration and power studies. Run one with `python -m validation.NAME`."""
