//! Group consumers.
