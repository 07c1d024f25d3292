module migration/go

go 1.26

require (
	example.com/slug v0.0.0
	upcaster v0.0.0
)

replace example.com/slug => ./slug

replace upcaster => ./sdk
