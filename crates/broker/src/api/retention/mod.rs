//! What the admin API says of retention, put together from the brokers' answers.

mod capacity;
mod explain;
mod impact;
mod report;
mod warnings;

pub use explain::explain;
pub use impact::{Proposal, assess};
pub use report::report;
