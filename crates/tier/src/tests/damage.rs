//! Objects that are missing, corrupt, misplaced or too new.

use bytes::Bytes;
use skidway_model::ErrorCode;
use skidway_storage::versioned;

use super::rig::Rig;

fn uploaded() -> Rig {
    let mut rig = Rig::new();
    rig.append(24);
    rig.settle();
    rig
}

#[test]
fn any_harm_to_any_object_is_an_error_that_names_it() {
    let rig = uploaded();
    let objects = rig.store.memory.objects().clone();
    for (key, intact) in &objects {
        let flipped = (0..intact.len()).step_by(37).map(|position| {
            let mut bytes = intact.to_vec();
            bytes[position] ^= 4;
            Bytes::from(bytes)
        });
        let cut = [intact.slice(..intact.len() - 1), Bytes::new()];
        let strangers = objects.values().filter(|other| *other != intact).cloned();
        for harmed in flipped.chain(cut).chain(strangers).map(Some).chain([None]) {
            rig.store.memory.objects().remove(key);
            rig.store.memory.objects().extend(harmed.map(|bytes| (key.clone(), bytes)));
            let error = rig.try_read().unwrap_err();
            assert!(error.code == ErrorCode::RemoteDamaged && error.message.contains(key), "{key}: {error}");
        }
        rig.store.memory.objects().insert(key.clone(), intact.clone());
    }
    rig.assert_holds(0..48);
}

#[test]
fn a_newer_manifest_is_refused_and_nothing_is_swept() {
    let mut rig = uploaded();
    let key = format!("{}/{}", rig.folder().path(), rig.remote().manifest);
    rig.store.memory.objects().insert(key, versioned::seal(*b"SKTM", 2, b"").into());
    assert!(rig.try_read().unwrap_err().message.contains("run a newer Skidway"));

    let before = rig.store.memory.objects().clone();
    rig.elect();
    rig.append(8);
    rig.run_for(10);
    assert_eq!(*rig.store.memory.objects(), before);
}

#[test]
fn a_sweep_reports_a_missing_part_and_a_trim_gets_past_any_damage() {
    let mut rig = uploaded();
    let (part, _) = rig.store.memory.objects().pop_first().unwrap();
    rig.run_for(6);
    assert!(rig.leader.tender.trouble().unwrap().message.contains(&part));
    rig.trim(8);
    rig.settle();
    rig.assert_holds(8..48);
    assert_eq!(rig.leader.tender.trouble(), None);

    rig.store.memory.objects().retain(|key, _| key.ends_with(".part"));
    rig.elect();
    rig.trim(48);
    rig.append(8);
    rig.run_for(2);
    rig.assert_holds(48..64);
}
