"""Compiled solvers, each as init / step / run."""
