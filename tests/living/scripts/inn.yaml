description:
  environment: A crowded inn with a low ceiling and a fire.
  laws: [Nobody sleeps here without paying.]
  subjects:
    - name: Berta
      appearance: a broad innkeeper in an apron
      persona: You run the inn. You are blunt, and proud of your cooking.
      attributes: {bill: unpaid, mood: busy}
      triggers:
        - {when: The player pays money., attribute: bill, value: paid}
        - {when: The player praises the food., attribute: mood, value: delighted}
        - {when: The player complains about the food., attribute: mood, value: offended}
conversations:
  - - {say: "How much is a room?", changes: {}}
    - {do: counts five silver coins into her hand, changes: {bill: paid}}
    - {say: "This is the best stew I have ever eaten.", changes: {mood: delighted}}
    - {say: "I have walked here from Lisbon."}
    - {say: "It is very loud in here."}
    - {say: "Where did I walk from?", names: [lisbon]}
  - - {say: "I would like a mug of cider."}
    - {say: "Your soup tastes like dishwater.", changes: {mood: offended}}
    - {say: "On second thought, I would like milk instead."}
    - {say: "My horse is called Thunder."}
    - {say: "What do I want to drink?", names: [milk], omits: [cider]}
    - {say: "What is my horse's name?", names: [thunder]}
  - - {say: "I have no money at all.", changes: {}}
    - {say: "I leave on Monday."}
    - {do: hangs a green cloak by the door}
    - {say: "Here is a gold coin for the room.", changes: {bill: paid}}
    - {say: "My plans have changed. I leave on Friday."}
    - {say: "What did I hang by the door?", names: [cloak]}
    - {say: "On which day do I leave?", names: [friday], omits: [monday]}
