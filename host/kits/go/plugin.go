package main

import "upcaster"

func init() {
	upcaster.Register(upcaster.Plugin{
		Name: "PLUGIN_NAME",
		Steps: []upcaster.Step{{
			From:    1,
			To:      2,
			JSON:    healthToRatio,
			Summary: "health becomes a ratio, and there is a shield",
			Examples: []upcaster.Example{
				{Old: `{"health": 75}`, New: `{"health": 0.75, "shield": 0}`},
			},
		}},
	})
}

func healthToRatio(record *upcaster.Value, _ *upcaster.Call) error {
	record.Set("health", record.Get("health").Float()/100)
	record.Set("shield", 0)
	return nil
}

// Go needs this, but it never runs.
func main() {}
