description:
  environment: A dusty library with tall shelves.
  laws: [Everyone must whisper.]
  subjects:
    - name: Owl
      appearance: a grey owl with spectacles
      persona: You are the strict librarian. You love books and hate noise.
      attributes: {loan: overdue, patience: whole}
      triggers:
        - {when: The player returns a book., attribute: loan, value: settled}
        - {when: The player makes a loud noise., attribute: patience, value: lost}
        - {when: The player thanks the owl., attribute: patience, value: whole}
conversations:
  - - {say: "I am looking for a book about volcanoes.", changes: {}}
    - {do: bangs a drum, changes: {patience: lost}}
    - {say: "I am very grateful for your help.", changes: {patience: whole}}
    - {say: "Never mind that, I need one about bees."}
    - {do: puts the borrowed atlas back on the desk, changes: {loan: settled}}
    - {say: "What subject am I looking for?", names: [bee], omits: [volcano]}
    - {say: "Which book did I bring back?", names: [atlas]}
  - - {say: "I study chemistry."}
    - {do: takes a book from the shelf, changes: {}}
    - {say: "My exam is at noon."}
    - {do: slams the door, changes: {patience: lost}}
    - {say: "They have put the exam off until midnight."}
    - {say: "Here's the novel that I borrowed last month.", changes: {loan: settled}}
    - {say: "What do I study?", names: [chemistry]}
    - {say: "When is my exam?", names: [midnight], omits: [noon]}
  - - {say: "I forgot to bring your book.", changes: {}}
    - {say: "My best friend is Ingrid."}
    - {do: whistles very quietly, changes: {}}
    - {say: "We fell out. These days my best friend is Kofi."}
    - {say: "I keep my key under a flowerpot."}
    - {say: "Who is my best friend?", names: [kofi], omits: [ingrid]}
    - {say: "Where is my key?", names: [flower]}
