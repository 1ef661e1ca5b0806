//! A page of the audit log, newest first.

use serde_json::{Value, json};
use skidway_model::Result;
use skidway_proto::v1;

use super::{Call, each, exact};
use crate::AuditWords;

const ENTRIES: u32 = 50;

pub async fn answer(call: Call) -> Result<Value> {
    let request = v1::ListAuditRequest {
        topic: call.query.text("topic").unwrap_or_default().trim().to_owned(),
        skip_removals: call.query.text("routine").is_none(),
        page_size: ENTRIES,
        page_token: call.query.text("from").unwrap_or_default().to_owned(),
    };
    let log = call.operations.list_audit(request).await?;
    let entries = each(&log.entries, |entry| {
        let AuditWords { by, event, detail } = (call.console.0.config.audit_words)(entry);
        json!({"number": exact(entry.number), "time": entry.time, "by": by, "topic": entry.topic, "event": event, "detail": detail})
    });
    Ok(json!({
        "entries": entries,
        "next": Some(&log.next_page_token).filter(|token| !token.is_empty()),
        "dropped_routine": exact(log.dropped_removals),
        "dropped_other": exact(log.dropped_changes),
    }))
}
