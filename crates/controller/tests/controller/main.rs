//! Real controllers on loopback, called as a broker calls them; and the settings' documentation.

mod broker;
mod cluster;
mod documentation;
mod service;
