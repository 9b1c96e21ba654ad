- id: borrow
  description: A scripted conversation with every key.
  history: [{role: user, content: Hola}, {role: assistant, content: Hola}]
  context: {reader: Inés}
  turns:
    - user: Find Marianela
      expectedActions: [find_book]
      match: in_order
      expectedEntities: [Marianela]
      entitiesIn: answer
      expectedOutput: Done
      forbiddenActions: [lend_book]
      maxCalls: {find_book: 1}
      maxCost: 0.5
    - user: I will take it
      expectedActions: [lend_book]
      rescue: Lend Marianela
  expectedActions: [find_book, lend_book]
  match: exact
  expectedEntities: [Marianela]
  entitiesIn: anywhere
  expectedOutput: Done
  forbiddenActions: [call_librarian]
  maxCalls: {lend_book: 1}
  maxCost: 0.5
  checklist: [{contains: Marianela}]
  minQuality: 1
  tools: {find_book: {result: shelf A2}}
  strictTools: true
  tags: [loans]
  critical: true
  mustPass: true
  optimalTokens: 4000
  humanBaselineMs: 600000
- id: simulated
  goal: Find out where Niebla stands.
  persona: A reader in a hurry.
  maxTurns: 3
- id: never-lends
  turns: [{user: Thanks, expectedActions: [lend_book]}]
