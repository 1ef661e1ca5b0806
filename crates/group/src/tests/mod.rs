//! The coordinator against a model of its log and of its members' brokers.

mod assignment;
mod offsets;
mod ownership;
mod random;
mod stored_form;
mod world;
