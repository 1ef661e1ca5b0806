//! openraft's own test suite for a log and a state machine.

use openraft::testing::log::{StoreBuilder, Suite};

use super::*;
use crate::types::Types;

struct Builder;

impl StoreBuilder<Types, Log, Machine, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, Log, Machine), openraft::StorageError<Types>> {
        let (temporary, data_dir) = data_dir();
        let store = Store::open(&data_dir, &feeds(&data_dir, false)).unwrap();
        Ok((temporary, store.log, store.machine))
    }
}

#[tokio::test]
async fn the_store_passes_openrafts_suite() {
    Suite::test_all(Builder).await.unwrap();
}
