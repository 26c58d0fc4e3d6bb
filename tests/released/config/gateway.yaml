providers: {}
