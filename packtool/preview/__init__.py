"""`packtool inspect --preview`: a contact sheet of samples, with whatever lies on their pixels."""
