providers:
  ours: {type: http, base_url: "http://127.0.0.1:9000/score", send: [user.attributes]}
