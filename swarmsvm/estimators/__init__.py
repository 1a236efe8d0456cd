"""Estimators with scikit-learn's interface. Each is imported from its own module, on first use."""
