module migration/PLUGIN_NAME

go 1.26

require upcaster v0.0.0

replace upcaster => ./sdk
