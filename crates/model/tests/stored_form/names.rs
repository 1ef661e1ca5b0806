//! Asks a type for the names that serde has given its fields or variants: it tells them to any deserializer.

use serde::de::value::Error;
use serde::de::{DeserializeOwned, Error as _, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

type Names = &'static [&'static str];

pub fn names_of<T: DeserializeOwned>() -> Names {
    let mut names: Names = &[];
    T::deserialize(Listener(&mut names)).ok();
    names
}

struct Listener<'a>(&'a mut Names);

impl<'de> Deserializer<'de> for Listener<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("there is nothing to read"))
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, fields: Names, visitor: V) -> Result<V::Value, Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, name: &'static str, all: Names, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_struct(name, all, visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct newtype_struct
        seq tuple tuple_struct map identifier ignored_any
    }
}
