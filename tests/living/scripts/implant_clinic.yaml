description:
  environment: A basement implant clinic under a neon street, with a reclining chair and racks of spare limbs.
  laws: [Nothing that happens here goes on record.]
  subjects:
    - name: Dr. Sato
      appearance: a tired surgeon with a magnifying lens over one eye
      persona: You fit and repair cybernetic implants without a licence. You are quick, sardonic and good at your work.
      attributes: {operation: undecided, stance: relaxed}
      triggers:
        - {when: The player agrees to have the surgery., attribute: operation, value: booked}
        - {when: The player says that they work for the police., attribute: stance, value: guarded}
conversations:
  - - {say: "hey doc. it's my elbow implant, it keeps locking up"}
    - {say: "A guy called Marlowe gave me your address."}
    - {say: "how long does surgery like that normally take?", changes: {}}
    - {say: "wait sorry, I'm half asleep. not the elbow, it's the ankle that locks up"}
    - {say: "Who did I tell you sent me?", names: [marlow]}
    - {say: "which implant am I having trouble with again?", names: [ankle], omits: [elbow]}
    - {say: "Ok I'm in. Go ahead and cut me open.", changes: {operation: booked}}
  - - {do: sets a motorcycle helmet down on the counter}
    - {say: "Lots of police drones over the market tonight, huh.", changes: {}}
    - {say: "Smells like solder down here."}
    - {say: "What did I put on your counter when I came in?", names: [helmet]}
    - {say: "I should come clean. I'm an undercover cop, vice squad.", changes: {stance: guarded}}
    - {say: "But I still need the new eye, so yes, let's do the operation.", changes: {operation: booked}}
  - - {say: "For your file, I'm allergic to latex."}
    - {say: "I live over in Sector Twelve."}
    - {do: looks over the spare limbs on the racks}
    - {say: "Oops, that's my old address. I'm in Sector Fifteen now."}
    - {say: "Just checking you were listening, what's my allergy?", names: [latex]}
    - {say: "And which sector do I live in?", names: [fifteen, "15"], omits: [twelve, "12"]}
    - {do: "flashes a badge and says 'Detective, city PD'", changes: {stance: guarded}}
