//! Skidway's generated gRPC code and transport settings.
