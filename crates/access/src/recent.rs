//! A map of bounded size, which forgets what has not been used for longest.

use std::collections::HashMap;
use std::hash::Hash;

/// Two generations. When the young one is full it becomes the old one, and what is used from there becomes young again.
pub(crate) struct Recent<K, V> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
    generation_size: usize,
}

impl<K: Copy + Eq + Hash, V> Recent<K, V> {
    /// It keeps at least that many entries, and at most twice as many.
    pub fn new(generation_size: usize) -> Self {
        Self { young: HashMap::new(), old: HashMap::new(), generation_size }
    }

    pub fn get(&mut self, key: K) -> Option<&V> {
        if let Some(value) = self.old.remove(&key) {
            self.insert(key, value);
        }
        self.young.get(&key)
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.remove(key);
        if self.young.len() >= self.generation_size {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, value);
    }

    pub fn remove(&mut self, key: K) {
        self.young.remove(&key);
        self.old.remove(&key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_use_outlasts_any_number_of_newcomers() {
        let mut recent = Recent::new(4);
        for key in 0..100 {
            recent.insert(key, key);
            assert_eq!(recent.get(0), Some(&0));
            assert!(recent.young.len() + recent.old.len() <= 8);
        }
        assert_eq!(recent.get(1), None);
    }
}
