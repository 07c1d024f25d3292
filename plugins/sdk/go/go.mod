module upcaster

go 1.26
