description:
  environment: A garage built from scrap beside a ruined desert highway, long after the collapse.
  laws: [Water is worth more than money.]
  subjects:
    - name: the mechanic
      appearance: a lanky sunburnt man in welding goggles and oily overalls
      persona: You keep the wasteland's vehicles running. You are chatty and practical, and you hate the raiders.
      attributes: {thirst: parched, alert: calm}
      triggers:
        - {when: The player gives him water., attribute: thirst, value: quenched}
        - {when: The player warns that raiders are coming., attribute: alert, value: alarmed}
conversations:
  - - {say: "Hey. I'm driving an old ambulance, it's parked out back."}
    - {say: "The radiator's what needs fixing."}
    - {do: unscrews a full canteen and hands it to him to drink, changes: {thirst: quenched}}
    - {say: "no hang on, the radiator's fine. it's the clutch that needs fixing"}
    - {say: "What kind of vehicle did I say I drive?", names: [ambulance]}
    - {say: "So which part are you fixing for me?", names: [clutch], omits: [radiator]}
  - - {say: "I'm hauling a load of blankets to the coast."}
    - {say: "Where do people find water around here?", changes: {}}
    - {do: kicks the sand off both boots}
    - {say: "Do you remember what my cargo is?", names: [blanket]}
    - {say: "You look dried out. Have this bottle of rainwater, it's yours.", changes: {thirst: quenched}}
    - {say: "Look, on the ridge! A raider gang, and they're heading straight for us!", changes: {alert: alarmed}}
  - - {say: "If you need me on the radio, my call sign is Jackal."}
    - {say: "My dad used to tell me stories about raiders when I was little.", changes: {}}
    - {do: chalks the number sixty on the garage wall}
    - {say: "Forget that call sign, I changed it. I go by Osprey now."}
    - {say: "What number did I chalk on your wall?", names: [sixty, "60"]}
    - {say: "What's my call sign?", names: [osprey], omits: [jackal]}
    - {say: "Bar the doors, I just heard raiders will hit this place in ten minutes.", changes: {alert: alarmed}}
