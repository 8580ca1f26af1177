cost_centre: "0725"
