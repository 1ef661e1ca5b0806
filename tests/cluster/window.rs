//! The guaranteed window.
