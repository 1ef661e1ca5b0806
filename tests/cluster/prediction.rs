//! Explain, report and plan.
