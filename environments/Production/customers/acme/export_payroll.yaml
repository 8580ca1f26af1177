cost_centre: "0410"
