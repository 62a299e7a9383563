"""Tables, figures and a web page from run folders. Nothing here imports torch."""
