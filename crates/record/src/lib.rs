//! Internal to Skidway: the record batch format and its codecs.
