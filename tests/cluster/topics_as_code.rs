//! Apply and export.
